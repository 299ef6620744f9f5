"""The parameters of vision."""

from typing import Literal

from pydantic import Field

from marine_perception.parameters import Parameters
from marine_perception.vision.image_tracker import ImageTrackerParameters
from marine_perception.vision.stages import Profile
from marine_perception.vision.visibility import VisibilityParameters

# These may change between frames (`Vision.tune`); the others require a reload.
DYNAMIC_PARAMETERS = ("min_score", "max_detections", "horizon_band", "band_height_px", "visibility", "image_tracker")


class VisionParameters(Parameters):
    """The networks, their backend and the thresholds of their outputs."""

    profile: Profile = Field(
        default="fast", description="`fast` runs Lookout; `papers` runs RT-FogNet, Shipwake-YOLO and MSIA-Net."
    )
    backend: Literal["auto", "tensorrt", "cuda", "openvino"] = Field(
        default="auto", description="The inference backend. `auto` takes the first of these three that works."
    )
    reduced_precision: bool = Field(
        default=True,
        description="On the CPU, use INT8 or bfloat16 where `export` measured a loss under 1 percentage point.",
    )
    threads: int = Field(default=0, ge=0, le=256, description="CPU threads for each network; 0 uses every core.")
    models_directory: str = Field(
        default="",
        description="A model directory, or a directory of them, that replaces the bundled models of the same network.",
    )
    detector_onnx: str = Field(
        default="", description="A YOLO-style ONNX file that finds ships and buoys in place of the profile's detector."
    )
    detector_labels: str = Field(
        default="0=ship",
        pattern=r"^\s*\d+\s*=\s*\w[\w ]*(,\s*\d+\s*=\s*\w[\w ]*)*$",
        description="Which classes of `detector_onnx` to report, and as what: `8=ship` for COCO, or `0=ship,1=buoy`.",
    )
    input_size_px: int = Field(
        default=640, ge=64, le=2048, description="Frames are resized so that their longer side has this length."
    )
    min_score: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="Detections and wakes that score below this are not reported. "
        "In video, the score of a confirmed detection includes the evidence of earlier frames.",
    )
    max_detections: int = Field(default=200, ge=1, le=1000, description="Maximum number of detections in one frame.")
    horizon_band: bool = Field(
        default=True, description="Also search the band around the horizon at native resolution, for distant boats."
    )
    band_height_px: int = Field(
        default=96, ge=96, le=512, multiple_of=32, description="Height of the horizon band, at its own resolution."
    )
    band_max_width_px: int = Field(
        default=3840,
        ge=640,
        le=8192,
        description="The band of a wider frame is shrunk to this width, to bound its cost.",
    )
    dehaze: Literal["auto", "never", "when_hazy", "always"] = Field(
        default="auto",
        description="When WSID restores the frame before the other networks see it. "
        "`auto` is what detects better in fog: `never` for `fast`, and `when_hazy` for `papers`.",
    )
    own_hull_mask: str = Field(
        default="",
        description="An image of the camera's view that is white on own ship. Nothing is reported there.",
    )
    automatic_ego_mask: bool = Field(
        default=True, description="Without `own_hull_mask`, learn from video which pixels show own ship, and mask them."
    )
    image_tracker: ImageTrackerParameters = ImageTrackerParameters()
    visibility: VisibilityParameters = VisibilityParameters()

    @property
    def uses_dehazer(self) -> bool:
        return self.profile == "papers" if self.dehaze == "auto" else self.dehaze != "never"
