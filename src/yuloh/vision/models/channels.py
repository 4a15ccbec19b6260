"""How the MobileNets scale their layers."""


def round_channels(wanted: float) -> int:
    """The nearest multiple of 8 that gives up no more than a tenth of the channels."""
    nearest = int(wanted + 4) // 8 * 8
    return nearest if nearest >= 0.9 * wanted else nearest + 8
