"""Decoding the standard messages of range sensors: LaserScan, Image, CompressedImage and CameraInfo."""

from __future__ import annotations

import struct
from typing import Any

import cv2
import numpy as np

from mapper.errors import InputError
from mapper.io.image_files import MAX_DEPTH_PIXELS
from mapper.recordings.bags.storage import COMPRESSED_IMAGE, Message
from mapper.recordings.logs import MAX_BEAMS, Scan
from mapper.sensors.intrinsics import Intrinsics

_PIXEL_TYPES = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
# By REP 118, whole numbers are millimetres and floats are metres.
_MILLIMETRES_PER_M = 1000.0
_INVALID_DEPTH = 0xFFFF

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# A PNG's width and height follow its signature and the start of its first chunk.
_PNG_SIZE = struct.Struct(">16xII")
# The transport compressedDepth puts this before the PNG: a format, and the two constants of its inverse depths.
_COMPRESSED_DEPTH_HEADER = struct.Struct("<iff")
_MAX_ASPECT_ERROR = 0.01


def frame_name(frame_id: str) -> str:
    """Return the name of a tf frame without the slash that ROS 1 allows before it."""
    return frame_id.strip().lstrip("/")


def decode_scan(message: Message) -> Scan:
    """Return the scan in a LaserScan. Ranges outside its own limits are no echoes, as REP 117 has it."""
    fields = message.fields
    ranges_m = np.asarray(fields.ranges, float)
    if len(ranges_m) > MAX_BEAMS:
        raise InputError(f"{message.topic.name}: a scan has {len(ranges_m):,} beams, and may have {MAX_BEAMS:,}.")
    step = fields.angle_increment or (fields.angle_max - fields.angle_min) / max(len(ranges_m) - 1, 1)
    if not np.isfinite([fields.angle_min, step]).all() or (len(ranges_m) > 1 and not step):
        raise InputError(f"{message.topic.name}: a scan's angle_min and angle_increment do not give its beams' angles.")
    has_echo = (ranges_m > 0) & (ranges_m >= fields.range_min) & (ranges_m < (fields.range_max or np.inf))
    bearings = fields.angle_min + step * np.arange(len(ranges_m))
    return Scan(ranges_m=np.where(has_echo, ranges_m, np.nan), bearings=bearings)


def image_encoding(message: Message) -> str:
    """Return the encoding of an image's pixels, such as "16UC1" or "rgb8", whether it is compressed or not."""
    if message.topic.type == COMPRESSED_IMAGE:
        return str(message.fields.format).partition(";")[0].strip()
    return str(message.fields.encoding)


def can_be_depth(message: Message) -> bool:
    """Return whether an image has one of the encodings in which depth is published."""
    return image_encoding(message) in _PIXEL_TYPES


def decode_depth_m(message: Message, units_per_m: float | None = None) -> np.ndarray:
    """Return the depth [height, width] in metres, with 0 for no reading.

    Args:
        message: An Image or a CompressedImage.
        units_per_m: The value of a pixel at one metre. By default it is 1,000 for whole numbers and 1 for floats.

    Raises:
        InputError: If the image is damaged, too large, or not one of depth.
    """
    if not can_be_depth(message):
        raise InputError(
            f"{message.topic.name}: its images are {image_encoding(message)!r:.40}, but depth is one of "
            f"{', '.join(_PIXEL_TYPES)}."
        )
    pixels = _decompress(message) if message.topic.type == COMPRESSED_IMAGE else _raw_pixels(message)
    if pixels.dtype.kind == "u":
        return np.where(pixels == _INVALID_DEPTH, 0, pixels) / (units_per_m or _MILLIMETRES_PER_M)
    return np.where(np.isfinite(pixels), pixels, 0) / (units_per_m or 1.0)


def decode_intrinsics(message: Message, width: int, height: int, is_rectified: bool) -> Intrinsics:
    """Return the intrinsics in a CameraInfo, for depth images of this size, which may have been scaled down.

    Raises:
        InputError: If the camera is not calibrated, or the calibration is for images of another shape.
    """
    fields = message.fields
    camera_matrix = _matrix(fields, "k")
    projection = _matrix(fields, "p")
    matrix = projection if projection.any() and (is_rectified or not camera_matrix.any()) else camera_matrix
    if not matrix.any():
        raise InputError(f"{message.topic.name}: the camera is not calibrated. Give --intrinsics.")

    calibrated_width = fields.roi.width or fields.width or width
    calibrated_height = fields.roi.height or fields.height or height
    scale = width / calibrated_width
    if abs(height / calibrated_height / scale - 1) > _MAX_ASPECT_ERROR:
        raise InputError(
            f"{message.topic.name} is for images of {calibrated_width}×{calibrated_height}, but the depth images are "
            f"{width}×{height}. Give --camera-info-topic or --intrinsics."
        )
    # Scaling keeps the image's corner in place, which lies half a pixel before the first pixel's centre.
    return Intrinsics(
        fx=float(matrix[0, 0] * scale),
        fy=float(matrix[1, 1] * scale),
        cx=float((matrix[0, 2] - fields.roi.x_offset + 0.5) * scale - 0.5),
        cy=float((matrix[1, 2] - fields.roi.y_offset + 0.5) * scale - 0.5),
    )


def _matrix(camera_info: Any, name: str) -> np.ndarray:
    """Return a matrix with three rows. ROS 1 names it in upper case, and ROS 2 in lower case."""
    return np.reshape(getattr(camera_info, name if hasattr(camera_info, name) else name.upper()), (3, -1))


def _raw_pixels(message: Message) -> np.ndarray:
    fields = message.fields
    _check_size(message, fields.width, fields.height)
    pixel_type = np.dtype((">" if fields.is_bigendian else "<") + _PIXEL_TYPES[fields.encoding])
    row_bytes = fields.width * pixel_type.itemsize
    step_bytes = fields.step or row_bytes
    if step_bytes < row_bytes or len(fields.data) != fields.height * step_bytes:
        raise InputError(
            f"{message.topic.name}: an image of {fields.width}×{fields.height} has {len(fields.data):,} bytes, in rows "
            f"of {fields.step:,}."
        )
    rows = fields.data.reshape(fields.height, step_bytes)
    return np.ascontiguousarray(rows[:, :row_bytes]).view(pixel_type)


def _decompress(message: Message) -> np.ndarray:
    """Return the pixels of a 16-bit PNG, from either of the transports `compressed` and `compressedDepth`."""
    data = message.fields.data.tobytes()
    has_header = not data.startswith(_PNG_SIGNATURE)
    png = data[_COMPRESSED_DEPTH_HEADER.size :] if has_header else data
    if not png.startswith(_PNG_SIGNATURE) or len(png) < _PNG_SIZE.size:
        raise InputError(
            f"{message.topic.name}: an image in the format {message.fields.format!r:.60} holds no PNG. Record depth "
            "raw, or as compressedDepth with the format png."
        )
    _check_size(message, *_PNG_SIZE.unpack_from(png))
    pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED)
    has_floats = image_encoding(message) == "32FC1"
    if pixels is None or pixels.dtype != np.uint16 or pixels.ndim != 2 or (has_floats and not has_header):
        raise InputError(
            f"{message.topic.name}: an image is not a whole 16-bit PNG with one channel, as depth must be."
        )
    if not has_floats:
        return pixels

    _, numerator, offset = _COMPRESSED_DEPTH_HEADER.unpack_from(data)
    with np.errstate(all="ignore"):
        return np.where(pixels > 0, numerator / (pixels - offset), 0)


def _check_size(message: Message, width: int, height: int) -> None:
    if not 0 < width * height <= MAX_DEPTH_PIXELS:
        raise InputError(
            f"{message.topic.name}: an image has {width:,} × {height:,} pixels; it may have 1 to {MAX_DEPTH_PIXELS:,}."
        )
