"""A bar chart of relative speeds, as SVG."""

from html import escape

WIDTH, HEIGHT = 760, 360
LEFT, RIGHT, TOP, BOTTOM = 20, 740, 95, 320
OUR_COLOURS = ["#d9480f", "#f59f00"]
PEER_COLOURS = ["#adb5bd", "#748494", "#4c6a92", "#2b3f5c"]


def text(x: float, y: float, words: str, size: int = 12, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def draw_chart(title: str, seconds: dict[str, dict[str, float]], baseline: str) -> str:
    """`seconds` has each side's time in each case. A bar is a side's speed over the baseline's."""
    ours, peers = iter(OUR_COLOURS), iter(PEER_COLOURS)
    colours = {
        name: next(ours if name.startswith("kiln") else peers) for name in next(iter(seconds.values()))
    }
    # Its own background keeps the chart legible on a dark page.
    parts = [box(0, 0, WIDTH, HEIGHT, "white"), text(LEFT, 26, title, 16, "start")]
    parts.append(
        text(LEFT, 45, f"Speed relative to {baseline} in eager mode; higher is better", anchor="start")
    )
    x = float(LEFT)
    for name, colour in colours.items():
        parts += [box(x, 58, 11, 11, colour), text(x + 15, 68, name, anchor="start")]
        x += 32 + 6 * len(name)

    fastest = max(times[baseline] / each for times in seconds.values() for each in times.values())
    group = (RIGHT - LEFT) / len(seconds)
    bar = min(0.85 * group / len(colours), 90)
    for index, (case, times) in enumerate(seconds.items()):
        centre = LEFT + (index + 0.5) * group
        parts.append(text(centre, BOTTOM + 22, case, 13))
        for place, (name, colour) in enumerate(colours.items()):
            speed = times[baseline] / times[name]
            height = (BOTTOM - TOP) * speed / fastest
            x = centre + (place - len(colours) / 2) * bar
            parts.append(box(x + 1, BOTTOM - height, bar - 2, height, colour))
            parts.append(text(x + bar / 2, BOTTOM - height - 4, f"{speed:.2f}", 12 if bar > 30 else 9))
    parts.append(box(LEFT, BOTTOM, RIGHT - LEFT, 1, "#495057"))
    size = f'width="{WIDTH}" height="{HEIGHT}" viewBox="0 0 {WIDTH} {HEIGHT}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#212529">'
    return "\n".join([start, *parts, "</svg>\n"])
