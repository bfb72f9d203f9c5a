"""Whole studies, read strictly in order: seeking lands on wrong frames in MPG and AVI."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wce_lightning.data.images import MAX_SIDE, Pixels, read_image
from wce_lightning.data.inputs import unlabelled_images
from wce_lightning.errors import InputError, some

# Playlists and the like would make the decoder open other files, or the network.
_CONTAINERS = "mov,mp4,avi,mpeg,mpegts,mpegvideo,matroska,webm,asf"
_END_SLACK = 1.5  # frames by which a whole file may fall short of its header's duration


class StudyFrame(NamedTuple):
    number: int  # from 0
    time: float  # seconds of player time from the first frame; NaN for images
    pixels: Pixels


class Study:
    """Frames in order. Once they are read, `problems` says what was lost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.images: list[str] = []  # of a folder, by frame number
        self.expected = 0  # frames, as far as the header knows

    def __iter__(self) -> Iterator[StudyFrame]:
        raise NotImplementedError


def study_name(path: Path) -> str:
    return path.name if path.is_dir() else path.stem


def open_study(path: Path) -> Study:
    """`path` is absolute, since `exam10:30.mp4` would be taken for a protocol."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a video or a folder of numbered frames.")
    return _Folder(path) if path.is_dir() else _Video(path)


class _Folder(Study):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.images = unlabelled_images(path)
        self.expected = len(self.images)
        folders = sorted({image.rpartition("/")[0] or "." for image in self.images})
        if len(folders) != 1:
            found = f"images in several folders ({some(folders)})" if folders else "no images"
            raise InputError(f"{path} holds {found}. Name each video, or each study's own folder of frames.")

    def __iter__(self) -> Iterator[StudyFrame]:
        for number, image in enumerate(self.images):
            try:
                pixels = read_image(self.path / image)
            except InputError:
                self.problems.append(f"{image} is not a readable image")
            else:
                yield StudyFrame(number, float("nan"), pixels)


class _Video(Study):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._open() as container:
            stream = self._stream(container)
            self._period = 1 / float(stream.guessed_rate or 25)
            self.expected = stream.frames or round((container.duration or 0) / 1e6 / self._period)
            if max(stream.width, stream.height) > MAX_SIDE:
                raise InputError(f"{path} is over the limit of {MAX_SIDE} px a side. Export it smaller.")

    def __iter__(self) -> Iterator[StudyFrame]:
        from av.video.reformatter import VideoReformatter

        converter = VideoReformatter()  # each frame would otherwise set up its own
        origin, time = None, -self._period
        for number, (frame, stamp) in enumerate(self._decode()):
            previous, time = time, time + self._period  # where a stamp is missing, or runs backwards as in MPG
            if stamp is not None:
                origin = stamp - time if origin is None else origin
                time = stamp - origin if stamp - origin > previous + 1e-6 else time
            pixels: Any = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
            yield StudyFrame(number, time, pixels)

    def _decode(self) -> Iterator[tuple[Any, float | None]]:
        """Each frame with its time stamp. A damaged packet is skipped, and the rest is still read."""
        import av

        count, packets, reached, damaged_at = 0, 0, 0.0, []
        with self._open() as container:
            stream = self._stream(container)
            is_avi = container.format.name == "avi"
            for packet in self._packets(container, stream):
                if (stamp := packet.dts if is_avi else packet.pts) is not None:
                    reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index != stream.index:
                    continue
                if packet.size and is_avi and stamp is not None:
                    packets = stamp + 1  # its header also counts the empty slots of a variable rate
                elif packet.size:
                    packets += 1
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    damaged_at.append(count)
                    continue
                if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                    damaged_at.append(count)
                for frame in frames:
                    # AVI has no presentation times: a frame shows when the decoder releases it.
                    shown = frame.dts if is_avi else frame.pts
                    yield frame, None if shown is None else float(shown * stream.time_base)
                    count += 1
            promised = (container.duration or 0) / 1e6
            if packets < stream.frames:
                self.problems.append(f"it is cut off after {count:,} of {stream.frames:,} frames")
            elif not stream.frames and reached < promised - _END_SLACK * self._period:
                self.problems.append(f"it is cut off after {reached:.1f} of {promised:.1f} s")
        if damaged_at:
            self.problems.append(f"it is damaged near frame {damaged_at[0]:,}, and later frame numbers may be shifted")

    def _packets(self, container: Any, stream: Any) -> Iterator[Any]:
        """Those of all streams, since the header's duration may be the sound's."""
        import av

        try:
            yield from container.demux()
        except av.FFmpegError as error:
            self.problems.append(f"it cannot be read to its end ({error.strerror})")
            flush = av.Packet()
            flush.stream = stream
            yield flush

    def _open(self) -> Any:
        import av

        try:
            return av.open(
                str(self.path), container_options={"format_whitelist": _CONTAINERS}, metadata_errors="ignore"
            )
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not an MP4, AVI, MPG or MKV video, or has lost its index ({error.strerror}). "
                "Copy or export it again."
            ) from error

    def _stream(self, container: Any) -> Any:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise InputError(f"{self.path} holds no video that can be decoded. Export the study again.")
        return stream
