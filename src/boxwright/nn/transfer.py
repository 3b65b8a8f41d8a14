"""Starting a network from an earlier model's weights, with other classes."""

from collections.abc import Sequence

import torch

from boxwright.nn.network import Network


@torch.no_grad()
def transfer(old: Network, old_names: Sequence[str], new: Network, new_names: Sequence[str]) -> list[str]:
    """Copy all that fits. Of the rows per class, copy those whose names match, and return the names."""
    known = {name.casefold(): label for label, name in enumerate(old_names)}
    known |= {name: label for label, name in enumerate(old_names)}  # 'a' and 'A' may both be classes
    sources = [known.get(name, known.get(name.casefold())) for name in new_names]
    pairs = [(label, source) for label, source in enumerate(sources) if source is not None]

    weights, layers = old.state_dict(), dict(new.named_modules())
    if unmatched := weights.keys() ^ new.state_dict().keys():
        raise ValueError(f"{min(unmatched)} would be added or dropped")
    for name, fresh in new.state_dict().items():
        rows = getattr(layers.get(name.rpartition(".")[0]), "class_rows", None)
        if rows and weights[name].shape[1:] == fresh.shape[1:]:
            target = fresh.view(rows.groups, rows.leading + len(new_names), -1)
            source = weights[name].reshape(rows.groups, rows.leading + len(old_names), -1)
            target[:, : rows.leading] = source[:, : rows.leading]
            for new_label, old_label in pairs:
                target[:, rows.leading + new_label] = source[:, rows.leading + old_label]
        elif weights[name].shape == fresh.shape:
            fresh.copy_(weights[name])
        else:
            raise ValueError(f"{name} would change its shape")
    return [new_names[label] for label, _ in pairs]
