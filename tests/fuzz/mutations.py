"""Small changes to valid files. Those that keep the syntax of JSON or protobuf get past it, to the checks behind."""

import contextlib
import copy
import json

from google.protobuf.message import DecodeError, Message

NUMBERS = [0, 1, -1, 2, 3, -2, 40, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]


def in_bytes(data, rng):
    changed, at = bytearray(data or b"0"), rng.randrange(len(data) or 1)
    other = rng.randrange(len(changed))
    match rng.randrange(6):
        case 0:
            changed[at] ^= 1 << rng.randrange(8)
        case 1:
            changed[at] = rng.randrange(256)
        case 2:
            changed[at] = changed[other]
        case 3:
            changed[at:at] = changed[other : other + rng.randrange(30)]
        case 4:
            del changed[at : at + rng.choice([1, 2, 8, len(data)])]
        case 5:
            changed[at : at + 8] = rng.choice(NUMBERS).to_bytes(8, rng.choice(["little", "big"]), signed=True)
    return bytes(changed)


def _places(item):
    """Each container and key in nested data."""
    for key, inner in item.items() if isinstance(item, dict) else enumerate(item) if isinstance(item, list) else ():
        yield item, key
        yield from _places(inner)


def in_json(data, rng):
    try:
        places = list(_places(tree := json.loads(data)))
        holder, key = rng.choice(places)
    except (ValueError, IndexError, RecursionError):
        return in_bytes(data, rng)
    alike = [other[other_key] for other, other_key in places if other_key == key]
    choices = rng.choice([alike, alike, NUMBERS, [None, True, 0.5, 1e300, "", "x", [], {}, [[]]]])
    holder[key] = copy.deepcopy(rng.choice(choices))
    if rng.random() < 0.15:
        del holder[key]
    return json.dumps(tree).encode()


def _fields(message):
    """Each message, one of its fields, and the position and value of an item there."""
    for field, content in message.ListFields():
        is_single = isinstance(content, Message | str | bytes | int | float)
        for index, item in [(None, content)] if is_single else enumerate(content):
            yield message, field.name, index, item
            if isinstance(item, Message):
                yield from _fields(item)


def in_protobuf(kind):
    def mutated(data, rng):
        try:
            message, name, index, item = rng.choice(fields := list(_fields(root := kind.FromString(data))))
        except (DecodeError, IndexError):
            return in_bytes(data, rng)
        alike = [found for _, other, _, found in fields if other == name and type(found) is type(item)]
        new = rng.choice(NUMBERS if isinstance(item, int | float) and rng.random() < 0.6 else alike)
        with contextlib.suppress(TypeError, ValueError):  # the number does not fit the field
            if rng.random() < 0.15:
                message.ClearField(name) if index is None else getattr(message, name).pop(index)
            elif isinstance(item, Message):
                item.CopyFrom(copy.deepcopy(new))
            elif index is None:
                setattr(message, name, new)
            else:
                getattr(message, name)[index] = new
        return root.SerializePartialToString()

    return mutated
