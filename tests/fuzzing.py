"""A seeded mutation fuzzer. A parser may read a damaged file or refuse it, but never crash, warn or hang.

The suite tries a fixed few cases. `BOXWRIGHT_FUZZ_SECONDS=120` goes on for that much processor time in each
test, and `BOXWRIGHT_FUZZ_SEED` chooses other cases.
"""

import itertools
import json
import os
import re
import signal
import time
import traceback
import warnings
from random import Random

from boxwright import InputError

SECONDS = float(os.environ.get("BOXWRIGHT_FUZZ_SECONDS", 0))
SEED = int(os.environ.get("BOXWRIGHT_FUZZ_SEED", 0))
HANG_SECONDS = 30  # of processor time, which may include compiling a kernel
LONGEST = 200_000  # bytes; enough for quadratic work to show

NUMBERS = [
    0,
    -1,
    1,
    2,
    3,
    255,
    8192,
    10**5,
    2**31,
    2**63,
    -(2**63) - 1,
    10**400,
    0.5,
    -0.0,
    1e-320,
    1e39,
    1e308,
]
WORDS = ["", " ", "\0", "\ud800", "猫", "²", "٣", "nan", "-inf", "1e999", "1,5", "9" * 5000, "a" * 300, "%00"]
WORDS += [".", "a.jpg", "x/y", "true", "null", "~", "2001-13-45", "!!binary x", "*a", "&a", "0x1F", "1_0"]
VALUES = [*NUMBERS, *WORDS, None, True, [], {}, [[]], [None], [{}], {"a": 1}, [1, 2], [[1, 2, 3]]]
MARKS = [
    *(bytes([mark]) for mark in b"\0\t\n\r \"'#,-.:;<>[]{}\\\xff"),
    b"\xef\xbb\xbf",
    b"\xff\xfe",
    b"&#0;",
]
NUMBER, WORD = rb"-?\d+\.?\d*", rb'[A-Za-z_][\w.]*|"[^"\n]{0,80}"'
PART = rb"(?s)<(\w+)[^<>]{0,99}>.{0,999}?</\1>|<[^<>]{1,200}/>|\w{1,20}=\"[^\"]{0,80}\""
LINE = rb"[^\n]+\n?"


class Hang(BaseException):
    """Not an `Exception`, so that no parser takes it for damage."""


def mutate(data, random):
    for _ in range(random.choice([1, 1, 1, 2, 2, 4])):
        change = random.choice([_change_json, _change_json, _change_token, _change_token, _change_bytes])
        data = change(data, random)[:LONGEST]
    return data


def _change_json(data, random):
    """Replace, remove or repeat one value, and keep the syntax whole."""
    try:
        slots = list(_slots(top := [json.loads(data)]))
    except (ValueError, RecursionError):
        return _change_token(data, random)
    (parent, key), (other, other_key), action = random.choice(slots), random.choice(slots), random.random()
    if action < 0.15 and parent is not top:
        del parent[key]
    elif action < 0.25 and isinstance(parent[key], list):
        parent[key] = parent[key][:9] * random.choice([2, 40])
    elif action < 0.4:
        parent[key] = json.loads(json.dumps(other[other_key]))
    else:
        parent[key] = random.choice(NUMBERS if type(parent[key]) in (int, float) and action < 0.8 else VALUES)
    return json.dumps(top[0]).encode()


def _slots(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _slots(parent[key])


def _change_token(data, random):
    """Replace, remove or repeat a number, a word, an XML element or a line."""
    pattern, start = random.choice([NUMBER, NUMBER, WORD, PART, LINE]), random.randrange(len(data) + 1)
    if not (token := re.compile(pattern).search(data, start) or re.search(pattern, data)):
        return _change_bytes(data, random)
    if pattern in (PART, LINE):
        new = token[0] * random.choice([0, 0, 2, 40])
    elif random.random() < 0.25:
        new = random.choice(re.findall(pattern, data))
    else:
        new = str(random.choice(NUMBERS + WORDS)).encode(errors="surrogatepass")
    return data[: token.start()] + new + data[token.end() :]


def _change_bytes(data, random):
    start = random.randrange(len(data) + 1)
    end = start + random.choice([0, 1, 1, 4, 20])
    options = [b"", random.randbytes(1), random.choice(MARKS), random.choice(MARKS)]
    options.append((data[start:end] or random.choice(MARKS)) * 50_000)
    return data[:start] + random.choice(options) + (data[end:] if random.random() < 0.9 else b"")


def fuzz(samples, read, cases):
    """Call `read(name, content)` on mutations of `samples`, and fail with one example of each fault."""

    def give_up(*_):
        raise Hang

    for name, content in samples.items():
        read(name, content)  # a sample that is refused as it is would test nothing
    faults, outcomes, deadline = {}, {"read": 0, "refused": 0}, time.process_time() + SECONDS
    previous = signal.signal(signal.SIGPROF, give_up)
    for case in itertools.takewhile(lambda n: n < cases or time.process_time() < deadline, itertools.count()):
        random = Random(f"{SEED} {case}")
        name = random.choice(list(samples))
        content = mutate(samples[name], random)
        signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", RuntimeWarning)
                read(name, content)
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
        except (Exception, Hang) as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if f"boxwright{os.sep}" in frame.filename][-1:] or frames[-1:]
            faults.setdefault(
                f"{type(error).__name__} at {last[0].filename}:{last[0].lineno}",
                f"{str(error)[:200]}\n  case {case}, {name}: {_difference(samples[name], content)}",
            )
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    signal.signal(signal.SIGPROF, previous)
    print(outcomes)
    assert not faults, "\n".join(f"{place}: {example}" for place, example in faults.items())
    assert all(outcomes.values())


def _difference(sample, content):
    same = itertools.takewhile(lambda pair: pair[0] == pair[1], zip(sample, content, strict=False))
    start = max(0, len(list(same)) - 40)
    return repr(content[start : start + 160])
