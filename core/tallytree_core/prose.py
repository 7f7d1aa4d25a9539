"""Values and numbers in words. It imports nothing of ours, so a short command can afford it."""

import math


def as_text(value: object) -> str:
    """A value spelled out exactly."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def size(n: float) -> str:
    return f"{n:,.0f}" if float(n).is_integer() or n >= 1000 else f"{n:,.1f}" if n >= 1 else f"{n:.2g}"


def counted(n: float, noun: str) -> str:
    return f"{size(n)} {noun}{'' if n == 1 else 's'}"


def percent(share: float) -> str:
    """Only none is 0% and only all is 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    return "<0.1%" if share < 0.0005 else ">99.9%" if share >= 0.9995 else f"{share:.1%}"


def figure(number: float, scale: float | None = None) -> str:
    """A measured number, with the decimals that four digits of `scale` take. By default it is its own scale."""
    scale = abs(scale or number)
    if math.isinf(number):
        return "∞"
    if not 1e-4 <= scale < 1e15 or abs(number) >= 1e15:
        return f"{number:.4g}"
    return f"{number:,.{max(3 - math.floor(math.log10(scale)), 0)}f}"


def p_figure(log10: float) -> str:
    """From the logarithm, since p itself may be too small for a float."""
    if not -math.inf < log10 < -3:
        return f"{10 ** min(log10, 0):.2g}"
    exponent = math.floor(log10)
    mantissa, carry = f"{10 ** (log10 - exponent):.1e}".split("e")
    return f"{mantissa}e{exponent + int(carry)}"
