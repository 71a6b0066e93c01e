"""Runs a command in a terminal, and writes what it showed as an animated SVG.

usage: record.py OUTPUT COMMAND...

The screen is sampled once a second, and played back at twice the speed.
"""

import fcntl
import html
import itertools
import os
import pty
import re
import select
import shlex
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyte

COLUMNS, ROWS = 132, 36
CELL_WIDTH, CELL_HEIGHT, MARGIN = 7.8, 17, 12
SECONDS_PER_FRAME = 0.5
FRAMES_AT_THE_END = 16
BACKGROUND, FOREGROUND = "#161b22", "#e6edf3"
# pyte names 16 colours, and gives the others in hex.
PALETTE = {
    "default": FOREGROUND,
    "black": "#8b949e",
    "red": "#ff7b72",
    "green": "#3fb950",
    "brown": "#d29922",
    "blue": "#58a6ff",
    "magenta": "#bc8cff",
    "cyan": "#39c5cf",
    "white": FOREGROUND,
}
# Pulumi asks for the first 16 by number, which pyte turns into xterm's dark shades.
PALETTE |= {
    shade: list(PALETTE.values())[1 + number % 8]
    for number, shade in enumerate(pyte.graphics.FG_BG_256[:16])
}

# A frame has the SVG of each row.
Frame = list[str]


def draw_row(screen: pyte.Screen, row: int) -> str:
    cells = screen.buffer[row]
    spans = []
    for (colour, bold), run in itertools.groupby(
        range(COLUMNS), lambda column: (cells[column].fg, cells[column].bold)
    ):
        columns = list(run)
        if text := "".join(cells[column].data for column in columns).rstrip():
            fill = PALETTE.get(colour.removeprefix("bright"), f"#{colour}")
            style = ' font-weight="bold"' if bold else ""
            x = columns[0] * CELL_WIDTH
            spans.append(f'<tspan x="{x:.1f}" fill="{fill}"{style}>{html.escape(text)}</tspan>')
    return "".join(spans)


def record(command: list[str]) -> list[Frame]:
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.ByteStream(screen)
    stream.feed(f"$ {shlex.join(command)}\r\n".encode())
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
    # Without these, a make that we start would say which folder it enters.
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    env["TERM"] = "xterm-256color"
    # The provider shows its steps only if the terminal is the controlling one, as a user's is.
    in_session = ["setsid", "--ctty", "--wait", *command]
    process = subprocess.Popen(in_session, stdin=theirs, stdout=theirs, stderr=theirs, env=env)

    frames: list[Frame] = []
    running = True
    while running:
        running = process.poll() is None
        deadline = time.monotonic() + 1
        # Sampling in a lull keeps a half-drawn screen out of the picture.
        while select.select([ours], [], [], max(0.02, deadline - time.monotonic()))[0]:
            stream.feed(os.read(ours, 1 << 16))
        frames.append([draw_row(screen, row) for row in range(ROWS)])
    if process.returncode != 0:
        sys.exit("\n".join([*screen.display, f"{shlex.join(command)} failed"]))
    return frames


def animate(frames: list[Frame], title: str) -> str:
    """Lays the frames side by side, and slides them past. Still, it shows the fullest."""
    width, height = round(COLUMNS * CELL_WIDTH) + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    rows = {row: f"r{i}" for i, row in enumerate(dict.fromkeys(itertools.chain(*frames))) if row}
    last = len(frames) - 1
    duration = (last + FRAMES_AT_THE_END) * SECONDS_PER_FRAME
    fullest = max(
        range(len(frames)), key=lambda i: len(re.sub(r"<.*?>|\s", "", "".join(frames[i])))
    )
    end = f"transform:translateX({-last * width}px)"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">',
        f"<title>{html.escape(title)}</title>",
        "<style>",
        "text{font:13px ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;white-space:pre}",
        f"#film{{animation:play {duration}s steps({last}) infinite}}",
        "@keyframes play{0%{transform:translateX(0)}",
        f"{last / (last + FRAMES_AT_THE_END):.2%},100%{{{end}}}}}",
        "@media (prefers-reduced-motion){#film{animation:none}}",
        "</style>",
        f'<rect width="{width}" height="{height}" rx="6" fill="{BACKGROUND}"/>',
        "<defs>",
        *(f'<text id="{name}" xml:space="preserve">{row}</text>' for row, name in rows.items()),
        "</defs>",
        f'<svg width="{width}" height="{height}">',
        f'<g id="film" transform="translate({-fullest * width})">',
    ]
    for i, frame in enumerate(frames):
        uses = (
            f'<use href="#{rows[row]}" y="{y * CELL_HEIGHT}"/>'
            for y, row in enumerate(frame, start=1)
            if row
        )
        lines.append(f'<g transform="translate({i * width + MARGIN} 8)">{"".join(uses)}</g>')
    return "\n".join([*lines, "</g></svg></svg>\n"])


if __name__ == "__main__":
    output, *command = sys.argv[1:]
    Path(output).write_text(animate(record(command), shlex.join(command)), encoding="utf-8")
