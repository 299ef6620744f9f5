"""Feed mutated files to every reader. An error other than InputError, a value that is not finite, or a hang fails.

python benchmarks/fuzz_readers.py [--seconds 20] [--seed 0]
"""

import argparse
import dataclasses
import faulthandler
import io
import math
import random
import re
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyais
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from marine_perception.config import Config, load_config
from marine_perception.conversions.codec import build_header, build_message, load_typestore, serialize_message
from marine_perception.errors import InputError
from marine_perception.io.readers.inputs import open_inputs
from marine_perception.io.run_log import RunLog
from marine_perception.navigation.sentences import compute_checksum

TIMEOUT_S = 30
START_STAMP = 1_700_000_000
TOKENS = [
    b"",
    b"nan",
    b"inf",
    b"-1",
    b"1e999",
    b"9" * 30,
    b"0",
    b",",
    b'"',
    b"\n",
    b"\0",
    b"\xff" * 8,
    "²٣".encode(),
    b":",
]
SENTENCE_BODIES = [
    "$GPRMC,221320,A,5000.0,N,00100.0,E,5.0,90.0,141123,3.0,W,A",
    "$GPGGA,221321,5000.0,N,00100.0,E,1,08,1.0,2.0,M,,M,,",
    "$GPGLL,5000.0,N,00100.0,E,221322,A,A",
    "$GNGNS,221323,5000.0,N,00100.0,E,AN,08,1.0,,,,",
    "$GPZDA,221324,14,11,2023,,",
    "$GPVTG,45.0,T,,M,1.0,N,1.852,K,A",
    "$HCHDG,1.0,1.0,E,5.0,W",
    "$HETHS,12.0,A",
    "$TIROT,-30.0,A",
    "$RATTM,07,1.5,90.0,T,10.0,180.0,T,0.5,6.0,N,,T,,120000.00,A",
]
CSV = """\
Date,Time,MMSI,Latitude,Longitude,SOG,COG,Heading,ROT,Status,Name,Ship type,A,B,C,D
14/11/2023,22:13:20.5 +01:00,235000001,50°45.0'N,-1.25,10,140.5,511,-128,Moored,ANNA,70,8,2,1,3
2023-11-14,22:13:21,235000002,50.7,-1.25,10,140.5,12,3,0,"BO, B",30,8,2,1,3
"""
YAML = """\
cameras:
  bow: &a {height_m: 2, fx_px: 900, distortion: [0.1, 0]}
  aft: *a
vision:
  own_hull_mask: ~/a.png
nmea.sources: []
"""


def repair_checksums(data: bytes) -> bytes:
    """Recompute the NMEA checksums, so that a mutation reaches the code behind them."""
    return re.sub(
        rb"([$!\\])([^$!\\*\n]+)\*..",
        lambda match: b"%s%s*%02X" % (match[1], match[2], compute_checksum(match[2].decode("latin-1"))),
        data,
    )


def create_nmea_samples() -> dict[str, bytes]:
    fields = {"mmsi": 235000001, "lat": 50, "lon": 1, "shipname": "ANNA", "name": "MARK", "dac": 200, "fid": 10}
    ais = [
        line
        for message_id in (1, 4, 5, 8, 9, 18, 19, 21, 24, 27)
        for line in pyais.encode_dict(
            {"type": message_id, **fields}, sentence_type="VDO" if message_id == 18 else "VDM"
        )
    ]
    instruments = [f"{body}*00" for body in SENTENCE_BODIES]
    timed = [
        f"$PGHP,1,2023,11,14,22,13,20,0,219,,1,1,5D*00\n{ais[0]}",
        f"\\g:1-1-5,c:{START_STAMP}*00\\{ais[1]}",
        *(f"{prefix} {ais[0]}" for prefix in ("14/11/2023 22:13:20", START_STAMP, "2023-11-14T22:13:20Z", "22:13:20")),
    ]
    logs = {"untimed.nmea": ais, "gnss.nmea": instruments + ais, "logged.nmea": timed}
    return {name: repair_checksums("\n".join(lines).encode()) for name, lines in logs.items()}


def create_bag_samples(directory: Path) -> dict[str, bytes]:
    header = build_header(START_STAMP, "optical")
    orientation = build_message("geometry_msgs/Quaternion", x=0.5, y=-0.5, z=0.5, w=-0.5)
    transform = build_message(
        "geometry_msgs/Transform",
        translation=build_message("geometry_msgs/Vector3", x=0, y=0, z=2),
        rotation=orientation,
    )
    stamped_transform = build_message(
        "geometry_msgs/TransformStamped",
        header=build_header(START_STAMP, "base_link"),
        child_frame_id="optical",
        transform=transform,
    )
    messages = {
        "/fix": build_message(
            "sensor_msgs/NavSatFix",
            header=header,
            status=build_message("sensor_msgs/NavSatStatus", status=0),
            latitude=50.0,
            longitude=1.0,
        ),
        "/imu": build_message("sensor_msgs/Imu", header=header, orientation=orientation),
        "/cam/image": build_message(
            "sensor_msgs/Image", header=header, width=4, height=4, step=12, encoding="rgb8", data=np.zeros(48)
        ),
        "/cam/camera_info": build_message("sensor_msgs/CameraInfo", header=header, width=4, height=4, k=np.eye(3)),
        "/nmea": build_message("std_msgs/String", data="$HEHDT,1,T*30"),
        "/tf_static": build_message("tf2_msgs/TFMessage", transforms=[stamped_transform]),
    }
    plugin = rosbag2.StoragePlugin
    writers = {
        "one.bag": rosbag1.Writer(directory / "one.bag"),
        "m/m.mcap": rosbag2.Writer(directory / "m", version=9, storage_plugin=plugin.MCAP),
        "s/s.db3": rosbag2.Writer(directory / "s", version=9, storage_plugin=plugin.SQLITE3),
    }
    for name, writer in writers.items():
        store = get_typestore(Stores.ROS1_NOETIC) if name == "one.bag" else load_typestore()
        with writer:
            for topic, message in messages.items():
                if message.__msgtype__ in store.types:
                    data = (
                        load_typestore().cdr_to_ros1(serialize_message(message), message.__msgtype__)
                        if name == "one.bag"
                        else serialize_message(message)
                    )
                    connection = writer.add_connection(topic, message.__msgtype__, typestore=store)
                    for repeat in range(8):
                        writer.write(connection, START_STAMP * 10**9 + repeat, data)
    return {Path(name).name: (directory / name).read_bytes() for name in writers}


def create_image_samples() -> dict[str, bytes]:
    samples = {}
    for name, image_format in (("a.jpg", "JPEG"), ("a.png", "PNG"), ("a.tif", "TIFF")):
        file = io.BytesIO()
        Image.new("RGB", (16, 16), "navy").save(file, image_format)
        samples[name] = file.getvalue()
    return samples


def mutate_bytes(data: bytes, rng: random.Random, is_text: bool) -> bytes:
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(data) + 1)
        mutation_draw = rng.random()
        if is_text and mutation_draw < 0.5 and (fields := list(re.finditer(rb"[\w.]+", data))):
            field = rng.choice(fields)
            data = data[: field.start()] + rng.choice(TOKENS) + data[field.end() :]
        elif mutation_draw < 0.8:
            replacement = rng.choice([rng.randbytes(rng.randint(1, 4)), *TOKENS[-6:]])
            data = data[:offset] + replacement + data[offset + len(replacement) :]
        elif mutation_draw < 0.9:
            data = data[:offset] + data[rng.randrange(len(data) + 1) :]
        else:
            data = data[:offset]
    return data


def read_input(path: Path) -> None:
    with open_inputs([path], Config(), RunLog()) as inputs:
        for event in inputs.read_events():
            values = [getattr(event, field.name) for field in dataclasses.fields(event)]
            if not all(math.isfinite(value) for value in values if isinstance(value, float)):
                raise AssertionError(f"not finite: {event}")


def fuzz_reader(path: Path, sample: bytes, read: Callable[[Path], object], seconds: float, seed: int) -> set[str]:
    rng = random.Random(seed)
    crashes = set()
    case_count = 0
    rejected_count = 0
    slowest_s = 0.0
    end = time.process_time() + seconds
    while (start_s := time.process_time()) < end:
        data = mutate_bytes(sample, rng, sample.isascii() or path.suffix == ".csv")
        path.write_bytes(repair_checksums(data) if path.suffix == ".nmea" else data)
        faulthandler.dump_traceback_later(TIMEOUT_S, exit=True)
        try:
            read(path)
        except InputError:
            rejected_count += 1
        except Exception as error:
            error_frame = traceback.extract_tb(error.__traceback__)[-1]
            if (
                crash_signature := f"{type(error).__name__} at {Path(error_frame.filename).name}:{error_frame.lineno}"
            ) not in crashes:
                crashes.add(crash_signature)
                print(f"{path.name}, case {case_count}:", traceback.format_exc(-3), file=sys.stderr)
        case_count = case_count + 1
        slowest_s = max(slowest_s, time.process_time() - start_s)
    faulthandler.cancel_dump_traceback_later()
    print(
        f"{path.name:14} {case_count:7} cases {rejected_count:7} rejected"
        f"  slowest {slowest_s:5.2f} s  {len(crashes)} distinct crashes"
    )
    return crashes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="of CPU for each sample")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as name:
        directory = Path(name)
        samples = create_nmea_samples() | {"ais.csv": CSV.encode(), "boat.yaml": YAML.encode()}
        crashes = [
            fuzz_reader(
                directory / name,
                data,
                load_config if name == "boat.yaml" else read_input,
                options.seconds,
                options.seed,
            )
            for name, data in (samples | create_bag_samples(directory) | create_image_samples()).items()
        ]
    sys.exit(any(crashes))


if __name__ == "__main__":
    main()
