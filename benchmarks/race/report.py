"""Writing a race's results into the page of figures: a table for each kind of workload, and one chart."""

import re

PEERS = {"paddle": "Paddle", "torch": "PyTorch", "openvino": "OpenVINO"}
OURS = {"train": {"ours": "Eager", "ours-static": "`to_static`"}}
_TIMES = "\N{MULTIPLICATION SIGN}"
_ROW, _LEFT, _UNIT = 22, 130, 55  # pixels: of a row, of the labels, and of a factor of 1


def least(results, field, *prefixes):
    return min((result[field] for name, result in results.items() if name.startswith(prefixes)), default=float("nan"))


def speed_ups(results):
    """Over Paddle and over the best peer."""
    ours = min(result["ms"] for name, result in results.items() if name in ("ours", "ours-static"))
    return least(results, "ms", "paddle") / ours, least(results, "ms", *PEERS) / ours


def table(kind, rows):
    ours = OURS.get(kind, {"ours": "Yuloh"})
    peers = {name: title for name, title in PEERS.items() if any(name in results for results in rows.values())}
    titles = [*ours.values(), *peers.values(), "Against the best", "Peak MB", "Paddle's least"]
    lines = [["Model", *titles], ["---", *["--:"] * len(titles)]]
    for workload, results in rows.items():
        times = [results[name]["ms"] for name in ours] + [least(results, "ms", name) for name in peers]
        cells = [f"{time:.3g}".replace("nan", "") for time in times] + [f"{speed_ups(results)[1]:.2f}{_TIMES}"]
        memory = results["ours"]["mb"], least(results, "mb", "paddle")
        lines.append([workload.partition("-")[2], *cells, *(f"{megabytes:.0f}" for megabytes in memory)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def chart(rows):
    ratios = {workload: speed_ups(results) for workload, results in rows.items()}
    width, height = _LEFT + _UNIT * int(max(paddle for paddle, _ in ratios.values()) + 2), _ROW * (len(rows) + 2)
    shapes = [
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="{_LEFT}" y="15">Speed-up over the best peer (dark) and over Paddle (light)</text>',
    ]
    for index, (workload, (paddle, best)) in enumerate(ratios.items(), 1):
        y = index * _ROW + 4
        shapes.append(f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{workload}</text>')
        for ratio, colour in ((paddle, "#a9cce3"), (best, "#1f618d")):
            shapes.append(f'<rect x="{_LEFT}" y="{y}" width="{ratio * _UNIT:.0f}" height="17" fill="{colour}"/>')
        shapes.append(f'<text x="{_LEFT + 4}" y="{y + 13}" fill="white">{best:.2f}{_TIMES}</text>')
        shapes.append(f'<text x="{_LEFT + paddle * _UNIT + 4:.0f}" y="{y + 13}">{paddle:.2f}{_TIMES}</text>')
    shapes.append(f'<path d="M{_LEFT + _UNIT} {_ROW}V{height - _ROW + 4}" stroke="#c0392b"/>')
    shapes.append(f'<text x="{_LEFT + _UNIT}" y="{height - 4}" text-anchor="middle">equal</text>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" style="font:12px sans-serif">'
    return "\n".join([opening, *shapes, "</svg>\n"])


def write(page, rows):
    """Each table replaces the one that follows `<!-- race KIND -->`. The chart goes beside the page."""

    def replaced(match):
        chosen = {workload: results for workload, results in rows.items() if workload.startswith(match[2])}
        return match[1] + table(match[2], chosen) if chosen else match[0]

    page.write_text(re.sub(r"(<!-- race (\w+) -->\n)(?:\|.*\n)*", replaced, page.read_text()))
    page.with_suffix(".svg").write_text(chart(rows))
