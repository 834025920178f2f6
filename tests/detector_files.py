"""Writes small files of each detector format, for the tests of both environments."""

import struct

import numpy as np


def random_frames(shape, dtype, seed=0, high=None):
    """Integers over their whole range, or below `high`; floats around 100."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        low, high = (limits.min, limits.max) if high is None else (0, high - 1)
        return rng.integers(low, high, shape, dtype.newbyteorder("="), endpoint=True).astype(dtype)
    values = rng.normal(100, 30, shape)
    return (values + 1j * rng.normal(size=shape) if dtype.kind == "c" else values).astype(dtype)


def records(frames, header=0, footer=0):
    """The filler is never zero, so reading it shows."""
    return b"".join(b"\xa5" * header + frames[n : n + 1].tobytes() + b"\x5a" * footer for n in range(len(frames)))


def write_raw(folder, frames, counts, file_header=0, frame_header=0, frame_footer=0, file_footer=0):
    """`frame_0.raw`, `frame_1.raw` and so on, with these numbers of frames."""
    folder.mkdir(exist_ok=True)
    paths = [folder / f"frame_{number}.raw" for number in range(len(counts))]
    for path, share in zip(paths, np.split(frames, np.cumsum(counts)[:-1]), strict=True):
        path.write_bytes(b"\xf1" * file_header + records(share, frame_header, frame_footer) + b"\x1f" * file_footer)
    return paths


def merlin_words(image, bits):
    """Big-endian 64-bit words, with the first pixel in the lowest bits."""
    shifts = np.arange(0, 64, bits, dtype="u8")
    return (image.reshape(-1, len(shifts)).astype("u8") << shifts).sum(axis=1).astype(">u8").tobytes()


def merlin_frame(frame, number, depth, raw):
    is_quad = frame.shape[1] == 512
    if raw and is_quad:
        (one, two), (three, four) = (np.hsplit(half, 2) for half in np.vsplit(frame, 2))
        frame = np.hstack([four[::-1, ::-1], three[::-1, ::-1], two, one])
    height, width = frame.shape
    if not raw:
        size = {1: 1, 6: 1, 12: 2, 24: 4}[depth]
        kind, pixels = f"U{8 * size:02}", frame.astype(f">u{size}").tobytes()
    elif depth == 24:
        kind, pixels, width = "R64", merlin_words(frame >> 12, 16) + merlin_words(frame & 0xFFF, 16), 2 * width
    else:
        kind, pixels = "R64", merlin_words(frame, {1: 1, 6: 8, 12: 16}[depth])
    length, chips, layout = (768, 4, "2x2") if is_quad else (384, 1, "1x1")
    header = f"MQ1,{number:06},{length:05},{chips:02},{width:04},{height:04},{kind},{layout:>6},01,"
    header += f"2024-01-01 00:00:00.000000,0.001000,0,0,0,MQ1A,2024-01-01T00:00:00.000000000Z,1000000ns,{depth},"
    return header.encode().ljust(length, b"\0") + pixels


def write_mib(folder, scan, depth=12, raw=False, per_file=None, stem="scan", extra=()):
    """A scan of four axes. Returns the path of the `.hdr` file."""
    frames = scan.reshape(-1, *scan.shape[2:])
    encoded = [merlin_frame(frame, number, depth, raw) for number, frame in enumerate(frames, 1)]
    step = per_file or len(frames)
    for number, start in enumerate(range(0, len(frames), step), 1):
        (folder / f"{stem}{number if per_file else ''}.mib").write_bytes(b"".join(encoded[start : start + step]))
    lines = ["HDR,\t", "Time and Date Stamp (day, mnth, yr, hr, min, s):\t01/01/2024 00:00:00"]
    lines += [f"Frames in Acquisition (Number):\t{len(frames)}", f"Frames per Trigger (Number):\t{scan.shape[1]}"]
    path = folder / f"{stem}.hdr"
    path.write_bytes("\r\n".join([*lines, *extra, "End\t"]).encode().ljust(2048))
    return path


def write_empad(folder, scan, acquire=None, search=(64, 64), raw_name=None):
    """A scan of four axes, or a series of three. Returns the path of the `.xml` file."""
    nav = scan.shape[:-2]
    if len(nav) == 1:
        raw_name, body = f"series_x{nav[0]}.raw", f"<type>series</type><count>{nav[0]}</count>"
    else:
        raw_name, body = raw_name or f"scan_x{nav[1]}_y{nav[0]}.raw", "<type>scan</type>"
        for mode, (rows, columns) in {"search": search, "acquire": acquire or nav}.items():
            sizes = f"<scan_resolution_x>{columns}</scan_resolution_x><scan_resolution_y>{rows}</scan_resolution_y>"
            body += f'<scan_parameters mode="{mode}">{sizes}</scan_parameters>'
    (folder / raw_name).write_bytes(records(scan.reshape(-1, 128, 128).astype("<f4"), footer=1024))
    path = folder / "acquisition.xml"
    path.write_text(f'<root name="a">{body}<raw_file filename="/home/empad/old/{raw_name}"/></root>')
    return path


def fields(length, order="<", **at):
    """A header of zeros, with `I28=5` as an unsigned 32-bit 5 at byte 28."""
    header = bytearray(length)
    for name, value in at.items():
        struct.pack_into(order + name[0], header, int(name[1:]), value)
    return header


def write_blo(path, scan):
    rows, columns, side, _ = scan.shape
    start = 4096 + rows * columns
    version = 259 if scan.itemsize == 2 else 258
    header = fields(start, H6=version, I8=4096, I12=start, H20=side, H24=columns, H26=rows)
    header[:6] = b"IMGBLO"
    note = b"Note: a test\r\nBLO Bit Depth: 16 bits\r\n" if version == 259 else b""
    header[240 : 240 + len(note)] = note
    frames = enumerate(scan.reshape(-1, side, side))
    path.write_bytes(header + b"".join(b"\xaa\x55" + struct.pack("<I", n) + frame.tobytes() for n, frame in frames))
    return path


def write_seq(path, frames, version=5, **changes):
    count, height, width = frames.shape
    pixels, bits = frames[0].nbytes, 8 * frames.itemsize
    layout = {"I548": width, "I552": height, "I556": bits, "I560": bits, "I564": pixels, "I568": 100}
    layout |= {
        "I0": 0xFEED,
        "H4": ord("N"),
        "H36": ord("N"),
        "I28": version,
        "I32": 1024,
        "I572": count,
        "I580": pixels + 24,
    }
    path.write_bytes(fields(8192 if version >= 5 else 1024, **layout | changes) + records(frames, footer=24))
    return path


def write_mrc(path, frames, extended=0, marked=True, **changes):
    count, height, width = frames.shape
    order = ">" if frames.dtype.byteorder == ">" else "<"
    mode = {"i1": 0, "u1": 0, "i2": 1, "f4": 2, "c8": 4, "u2": 6, "f2": 12}[frames.dtype.str[1:]]
    layout = {"i0": width, "i4": height, "i8": count, "i12": mode, "i28": 1, "i32": 1, "i36": 1, "i92": extended}
    header = fields(1024 + extended, order, **layout | changes)
    if marked:
        header[208:214] = b"MAP " + (b"\x11\x11" if order == ">" else b"\x44\x44")
    path.write_bytes(header + frames.tobytes())
    return path


def write_tvips(folder, frames, counts, version=2):
    """Returns the path of the first file."""
    _, height, width = frames.shape
    frame_header = 180 if version == 2 else 12
    header = fields(256, I0=256, I4=version, I8=width, I12=height, I16=8 * frames.itemsize, I28=1, I32=1, I48=180)
    for number, share in enumerate(np.split(frames, np.cumsum(counts)[:-1])):
        body = b"".join(fields(frame_header, I0=n + 1) + frame.tobytes() for n, frame in enumerate(share))
        (folder / f"stream_{number:03}.tvips").write_bytes((b"" if number else header) + body)
    return folder / "stream_000.tvips"
