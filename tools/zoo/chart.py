"""Draws conversion times as an SVG dot plot with a logarithmic axis."""

import math

_COLORS = {"tf2onnx-cpp": "#0072b2", "tf2onnx": "#d55e00", "cp": "#999999"}
_WIDTH, _LEFT, _RIGHT, _TOP, _ROW = 760, 200, 730, 40, 20

Times = dict[str, dict[str, tuple[float, bool]]]  # {model: {program: (seconds, whether the result is correct)}}


def draw(times: Times) -> str:
    powers = [math.log10(seconds) for programs in times.values() for seconds, _ in programs.values()] or [0]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1
    bottom = _TOP + _ROW * len(times)

    def x(seconds: float) -> int:
        return round(_LEFT + (_RIGHT - _LEFT) * (math.log10(seconds) - low) / (high - low))

    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    legend = [(program, color, True) for program, color in _COLORS.items()] + [("no correct model", "black", False)]
    for index, (label, color, is_filled) in enumerate(legend):
        left = _LEFT + 120 * index
        lines.append(_dot(left, 20, color, is_filled) + _text(left + 10, 20, label, "start"))
    for tick in (10.0**power for power in range(low, high + 1)):
        grid = f'<path d="M{x(tick)} {_TOP}V{bottom}" stroke="#ccc"/>'
        lines.append(grid + _text(x(tick), bottom + 14, f"{tick:g} s", "middle"))
    for index, (model, programs) in enumerate(times.items()):
        y = _TOP + _ROW * index + _ROW // 2
        dots = "".join(_dot(x(seconds), y, _COLORS[name], correct) for name, (seconds, correct) in programs.items())
        lines.append(f'<path d="M{_LEFT} {y}H{_RIGHT}" stroke="#eee"/>{_text(_LEFT - 10, y, model, "end")}{dots}')
    return "\n".join([*lines, "</svg>\n"])


def _dot(x: int, y: int, color: str, is_filled: bool) -> str:
    return f'<circle cx="{x}" cy="{y}" r="4" stroke="{color}" fill="{color if is_filled else "white"}"/>'


def _text(x: int, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y + 4}" text-anchor="{anchor}">{text}</text>'
