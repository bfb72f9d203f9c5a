"""A study's video, read strictly in order: seeking lands on wrong frames in MPG and AVI."""

import math
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from uuid import UUID

import av
from av.video.reformatter import VideoReformatter

from wce_lightning.data.frames.images import MAX_SIDE
from wce_lightning.data.studies.study import Pending, Study, StudyFrame
from wce_lightning.errors import InputError

# Playlists and the like would make the decoder open other files, or the network.
_CONTAINERS = "mov,mp4,avi,mpeg,mpegts,mpegvideo,matroska,webm,asf"
_END_SLACK = 1.5  # packets of each kind by which a whole file may fall short of its header's duration
_ASF_PROPERTIES = UUID("8cabdca1-a947-11cf-8ee4-00c00c205365").bytes_le


class Video(Study):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._thread = threading.local()
        with self._open() as container:
            stream = self._stream(container)
            self._period = 1 / float(stream.guessed_rate or 25)
            # An MP4 that was trimmed by an edit list counts more frames than its index leads to.
            is_mp4 = "mp4" in container.format.name
            self._listed: int = min(stream.frames, len(stream.index_entries)) if is_mp4 else stream.frames
            self.expected = self._listed or round((container.duration or 0) / 1e6 / self._period)
            if max(stream.width, stream.height) > MAX_SIDE:
                raise InputError(f"{path} is over the limit of {MAX_SIDE} px a side. Export it smaller.")

    def pending(self) -> Iterator[Pending]:
        origin, time = None, -self._period
        for number, (frame, stamp) in enumerate(self._decode()):
            previous, time = time, time + self._period  # where a stamp is missing, or runs backwards as in MPG
            if stamp is not None:
                origin = stamp - time if origin is None else origin
                time = stamp - origin if stamp - origin > previous + 1e-6 else time
            yield number, time, frame

    def load(self, frame: Pending) -> StudyFrame:
        number, time, decoded = frame
        if not hasattr(self._thread, "converter"):  # each frame would otherwise set up its own
            self._thread.converter = VideoReformatter()
        return StudyFrame(
            number, time, self._thread.converter.reformat(decoded, format="rgb24", threads=1).to_ndarray()
        )

    def _decode(self) -> Iterator[tuple[Any, float | None]]:
        """Each frame with its time stamp. A damaged packet is skipped, and the rest is still read."""
        count, packets, reached, sound = 0, 0, 0.0, 0.0
        with self._open() as container:
            stream = self._stream(container)
            is_avi = container.format.name == "avi"
            for packet in self._packets(container, stream):
                if (stamp := packet.dts if is_avi else packet.pts) is not None:
                    length = float((packet.duration or 0) * packet.time_base)
                    reached = max(reached, float(stamp * packet.time_base) + length)
                    sound = max(sound, length * (packet.stream.type == "audio"))
                if packet.stream.index != stream.index:
                    continue
                if packet.size and is_avi and stamp is not None:
                    packets = stamp + 1  # its header also counts the empty slots of a variable rate
                elif packet.size:
                    packets += 1
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    self._damaged(count)
                    continue
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    self._damaged(count)
                for frame in frames:
                    # AVI has no presentation times: a frame shows when the decoder releases it.
                    shown = frame.dts if is_avi else frame.pts
                    yield frame, None if shown is None else float(shown * stream.time_base)
                    count += 1
            promised = (container.duration or 0) / 1e6
            if container.format.name == "asf":  # its duration is too long with sound, and missing when cut off
                if (size := self.path.stat().st_size) < (whole := self._asf_size()):
                    self._problems.append((count, f"it is cut off after {size:,} of {whole:,} bytes"))
            elif packets < self._listed:
                self._problems.append((count, f"it is cut off after {count:,} of {self._listed:,} frames"))
            elif not self._listed and reached < promised - _END_SLACK * (self._period + sound):
                self._problems.append((count, f"it is cut off after {reached:.1f} of {promised:.1f} s"))

    def _damaged(self, number: int) -> None:
        if self.damaged_from is None:
            self.damaged_from = number
            self._problems.append(
                (math.inf, f"it is damaged near frame {number:,}, and later frame numbers may be shifted")
            )

    def _asf_size(self) -> int:
        """The size in a WMV's header. A recording that was streamed has 0 there."""
        with self.path.open("rb") as file:
            properties = file.read(1 << 20).partition(_ASF_PROPERTIES)[2]
        return int.from_bytes(properties[24:32], "little")

    def _packets(self, container: Any, stream: Any) -> Iterator[Any]:
        """Those of all streams, since the header's duration may be the sound's."""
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
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise InputError(f"{self.path} holds no video that can be decoded. Export the study again.")
        return stream
