"""A study's video, read strictly in order: seeking lands on wrong frames in MPG and AVI."""

import math
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Self
from uuid import UUID

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from wce_lightning.data.frames.images import MAX_SIDE, Pixels
from wce_lightning.data.studies.camera import Camera
from wce_lightning.data.studies.study import SAMPLE, Pending, Study, StudyFrame
from wce_lightning.errors import InputError

# Playlists and the like would make the decoder open other files, or the network.
_CONTAINERS = "mov,mp4,avi,mpeg,mpegts,mpegvideo,matroska,webm,asf"
_END_SLACK = 1.5  # packets of each kind by which a whole file may fall short of its header's duration
_AFTER_SEEK = 30  # the most frames that are decoded for one frame of a sample
_ASF_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le


@dataclass
class _Extent:
    """How much of a file has been read, to compare with what its header promises."""

    frames: int = 0  # decoded
    packets: int = 0  # of video, as the header counts them
    seconds: float = 0.0  # the latest end of any stream's packet
    longest_sound: float = 0.0  # of an audio packet, in seconds

    def add(self, packet: Any, is_video: bool, is_avi: bool) -> None:
        """Count a packet of any stream."""
        stamp = packet.dts if is_avi else packet.pts
        if stamp is not None:
            length = float((packet.duration or 0) * packet.time_base)
            self.seconds = max(self.seconds, float(stamp * packet.time_base) + length)
            if packet.stream.type == "audio":
                self.longest_sound = max(self.longest_sound, length)
        if not is_video or not packet.size:
            return
        if is_avi and stamp is not None:
            self.packets = stamp + 1  # its header also counts the empty slots of a variable rate
        else:
            self.packets += 1


class Video(Study):
    """A study in an MP4, AVI, MPG, MKV or WMV file. A damaged or cut-off file is read as far as it goes."""

    def __init__(self, path: Path, track: int | None = 0) -> None:
        super().__init__(path)
        self._thread = threading.local()
        with self._open() as container:
            tracks = self._tracks(container)
            if track is None:
                best = container.streams.best("video").index
                track = next((number for number, one in enumerate(tracks) if one.index == best), 0)
            self._track_count = len(tracks)
            self.camera = Camera(min(track, len(tracks) - 1))
            stream = self._stream(container)
            self._period = 1 / float(stream.guessed_rate or 25)
            # An MP4 that was trimmed by an edit list counts more frames than its index leads to.
            is_mp4 = "mp4" in container.format.name
            self._listed: int = min(stream.frames, len(stream.index_entries)) if is_mp4 else stream.frames
            self.expected = self._listed or round((container.duration or 0) / 1e6 / self._period)
            if max(stream.width, stream.height) > MAX_SIDE:
                raise InputError(f"{path} is over the limit of {MAX_SIDE} px a side. Export it smaller.")
            self.camera = _as_shown(self.camera, container, stream)

    def tracks(self) -> list[Self]:
        """Return a study for each of the file's video tracks."""
        return [type(self)(self.path, track) for track in range(self._track_count)]

    def through(self, camera: Camera) -> Self:
        """Return the same recording, read afresh as that camera shows it."""
        other = type(self)(self.path, camera.track)
        other.camera = replace(camera, track=other.camera.track)
        return other

    def sample(self) -> list[Pixels]:
        """Return about `SAMPLE` frames that are spread over the study. Which ones does not matter, so it may seek."""
        most = SAMPLE * _AFTER_SEEK
        if 0 < self.expected <= most:
            return super().sample()
        frames = []
        with self._open() as container:
            stream = self._stream(container)
            length = (container.duration or 0) / 1e6 / stream.time_base
            for place in range(SAMPLE if length else 0):
                aim = (stream.start_time or 0) + int(length * (place + 0.5) / SAMPLE)
                with suppress(av.FFmpegError):  # damage is reported when the study is read
                    container.seek(aim, stream=stream)
                    for count, frame in enumerate(container.decode(stream), 1):
                        if count == _AFTER_SEEK or (frame.pts or 0) >= aim:
                            frames.append(self.load((0, 0.0, frame)).pixels)
                            break
        return frames or [frame.pixels for frame in self.frames_at(range(0, most, _AFTER_SEEK))]

    def pending(self) -> Iterator[Pending]:
        """Yield each decoded frame with its number and its time, which starts at 0 and always rises."""
        origin = None
        previous = -self._period
        for number, (frame, stamp) in enumerate(self._decode()):
            time = previous + self._period  # stands where a stamp is missing, or runs backwards as in MPG
            if stamp is not None:
                if origin is None:
                    origin = stamp - time
                if stamp - origin > previous + 1e-6:
                    time = stamp - origin
            yield number, time, frame
            previous = time

    def load(self, frame: Pending) -> StudyFrame:
        """Convert a decoded frame to the camera's picture, in 8-bit RGB."""
        number, time, decoded = frame
        if not hasattr(self._thread, "converter"):  # each frame would otherwise set up its own
            self._thread.converter = VideoReformatter()
        rgb = self._thread.converter.reformat(decoded, format="rgb24", threads=1)
        return StudyFrame(number, time, self.camera.picture(rgb.to_ndarray()))

    def _decode(self) -> Iterator[tuple[Any, float | None]]:
        """Yield each frame with its time stamp. A damaged packet is skipped, and the rest is still read."""
        extent = _Extent()
        with self._open() as container:
            stream = self._stream(container)
            is_avi = container.format.name == "avi"
            for packet in self._packets(container, stream):
                is_video = packet.stream.index == stream.index
                extent.add(packet, is_video, is_avi)
                if not is_video:
                    continue
                for frame in self._frames_of(packet, extent.frames):
                    # AVI has no presentation times: a frame shows when the decoder releases it.
                    shown = frame.dts if is_avi else frame.pts
                    yield frame, None if shown is None else float(shown * stream.time_base)
                    extent.frames += 1
            shortfall = self._shortfall(container, extent)
            if shortfall:
                self._problems.append((extent.frames, f"it is cut off after {shortfall}"))

    def _frames_of(self, packet: Any, next_number: int) -> list[Any]:
        """Decode one packet, and record any damage."""
        try:
            frames: list[Any] = packet.decode()
        except av.FFmpegError:
            self._damaged(next_number)
            return []
        if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
            self._damaged(next_number)
        return frames

    def _shortfall(self, container: Any, extent: _Extent) -> str | None:
        """Return how much of a cut-off file is there, such as "90 of 120 frames", or None if it is whole."""
        if container.format.name == "asf":  # its duration is too long with sound, and missing when cut off
            size = self.path.stat().st_size
            whole = self._asf_size()
            return f"{size:,} of {whole:,} bytes" if size < whole else None
        if self._listed:
            return f"{extent.frames:,} of {self._listed:,} frames" if extent.packets < self._listed else None
        promised = (container.duration or 0) / 1e6
        slack = _END_SLACK * (self._period + extent.longest_sound)
        return f"{extent.seconds:.1f} of {promised:.1f} s" if extent.seconds < promised - slack else None

    def _damaged(self, number: int) -> None:
        if self.damaged_from is None:
            self.damaged_from = number
            self._problems.append(
                (math.inf, f"it is damaged near frame {number:,}, and later frame numbers may be shifted")
            )

    def _asf_size(self) -> int:
        """Return the size in bytes that a WMV's header gives. A recording that was streamed has 0 there."""
        with self.path.open("rb") as file:
            properties = file.read(1 << 20).partition(_ASF_PROPERTIES)[2]
        return int.from_bytes(properties[24:32], "little")

    def _packets(self, container: Any, stream: Any) -> Iterator[Any]:
        """Yield the packets of every stream, since the duration in the header may be that of the sound."""
        try:
            yield from container.demux()
        except av.FFmpegError as error:
            self._problems.append((0, f"it cannot be read to its end ({error.strerror})"))
            flush = av.Packet()
            flush.stream = stream
            yield flush

    def _open(self) -> Any:
        try:
            return av.open(
                str(self.path), container_options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore"
            )
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not an MP4, AVI, MPG, MKV or WMV video, or has lost its index ({error.strerror}). "
                "Copy or export it again."
            ) from error

    def _stream(self, container: Any) -> Any:
        return self._tracks(container)[self.camera.track or 0]

    def _tracks(self, container: Any) -> list[Any]:
        """Return the video streams, without a cover picture."""
        cover = av.stream.Disposition.attached_pic
        tracks = [one for one in container.streams.video if one.codec_context and not one.disposition & cover]
        if not tracks:
            raise InputError(f"{self.path} holds no video that can be decoded. Export the study again.")
        return tracks


def _as_shown(camera: Camera, container: Any, stream: Any) -> Camera:
    """Return the camera with a track's pixel shape and rotation flag, which the decoder leaves to the player."""
    aspect = float(stream.sample_aspect_ratio or 1)
    if aspect * stream.width <= MAX_SIDE:
        camera = replace(camera, pixel_aspect=aspect)
    with suppress(av.FFmpegError):
        for frame in islice(container.decode(stream), 1):
            stored = frame.side_data.get("DISPLAYMATRIX")
            if stored is not None:
                matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2]  # shown (x, y) = stored @ matrix
                across, down = matrix.sum(0) < 0
                is_turned = abs(matrix[0, 1]) > abs(matrix[0, 0])
                camera = replace(
                    camera, transposed=bool(is_turned), flipped_across=bool(across), flipped_down=bool(down)
                )
    return camera
