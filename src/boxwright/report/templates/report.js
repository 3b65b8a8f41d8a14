"use strict";
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function setUpSlider() {
  const data = JSON.parse(byId("slider-data").textContent);
  const chart = document.querySelector("#curves svg");
  const [left, right, top, bottom] = chart.dataset.area.split(" ").map(Number);

  function percent(value) {
    if (Number.isNaN(value)) return "n/a";
    return Math.round(100 * (value > 0 && value < 1 ? Math.min(Math.max(value, 0.01), 0.99) : value)) + "%";
  }

  function measure(key) {
    const counts = data.counts[key], step = byId("slider").value;
    const found = counts.found[step], wrong = counts.false[step];
    const recall = found / counts.objects, precision = found / (found + wrong);
    const texts = {
      recall: percent(recall),
      precision: percent(precision),
      f1: counts.objects ? ((2 * found) / (found + wrong + counts.objects)).toFixed(2) : "n/a",
      found: found.toLocaleString("en"),
      false: wrong.toLocaleString("en"),
      missed: (counts.objects - found).toLocaleString("en"),
    };
    return { recall, precision, texts };
  }

  function update() {
    const key = byId("curve-class").value;
    const { recall, precision, texts } = measure(key);
    byId("slider-value").textContent = data.thresholds[byId("slider").value].toFixed(2);
    for (const [name, text] of Object.entries(texts)) byId("live-" + name).textContent = text;
    for (const row of all("#classes tbody tr")) {
      const own = measure(row.dataset.label).texts;
      for (const cell of all("[data-live]", row)) cell.textContent = own[cell.dataset.live];
    }
    for (const line of all(".line", chart)) line.classList.toggle("chosen", line.dataset.name === key);
    const dot = chart.querySelector(".dot");
    dot.setAttribute("visibility", Number.isNaN(recall + precision) ? "hidden" : "visible");
    dot.setAttribute("cx", left + (recall || 0) * (right - left));
    dot.setAttribute("cy", bottom + (precision || 0) * (top - bottom));
  }

  byId("slider").addEventListener("input", update);
  byId("curve-class").addEventListener("change", update);
  update();
}

function setUpGallery() {
  const figures = all(".gallery figure"), classes = byId("gallery-class"), kinds = byId("gallery-kind");

  let most = 9;

  function update() {
    const label = classes.value, kind = kinds?.value;
    let matching = 0;
    for (const figure of figures) {
      let wanted = !label && !kind;
      for (const mark of all(".mark", figure)) {
        const fits = (!label || mark.dataset.labels.split(" ").includes(label)) && (!kind || mark.classList.contains(kind));
        mark.classList.toggle("filtered-out", !fits);
        wanted ||= fits && !mark.classList.contains("correct");
      }
      matching += wanted;
      figure.classList.toggle("filtered-out", !wanted || matching > most);
    }
    byId("gallery-count").textContent = `${Math.min(matching, most)} of ${matching} shown`;
    byId("gallery-more").hidden = matching <= most;
  }

  byId("gallery-more").addEventListener("click", () => {
    most = Infinity;
    update();
  });
  for (const select of all("#gallery select")) select.addEventListener("change", update);
  for (const link of all("[data-show]")) {
    link.addEventListener("click", () => {
      classes.value = "";
      kinds.value = link.dataset.show;
      update();
    });
  }
  for (const figure of figures) {
    const toggle = () => {
      figure.classList.toggle("large");
      figure.scrollIntoView({ block: "nearest" });
    };
    figure.addEventListener("click", toggle);
    figure.addEventListener("keydown", (event) => event.key === "Enter" && toggle());
  }
  update();
}

if (byId("slider")) setUpSlider();
if (byId("gallery-class")) setUpGallery();
