# All results of one vision node for one image: the input of the fusion and overlay nodes.
std_msgs/Header header  # copied from the image
float64 delay_s         # latency from the reception of the image to the publication of this message
uint32 width            # image width in pixels
uint32 height           # image height in pixels

# Each has_ flag distinguishes a stage that did not run from a stage that found no object.
bool has_visibility     # the visibility classifier ran
Visibility visibility   # valid only if has_visibility is set
bool has_detections     # the detector ran
Detection[] detections  # if has_detections is not set, only the hulls that the wakes index
float32 search_scale    # detector input pixels per image pixel, along the horizon; 0 is read as 1
bool has_wakes          # wake segmentation ran
Wake[] wakes            # valid only if has_wakes is set

sensor_msgs/Image scene  # semantic segmentation mask, as on camera/scene; empty if segmentation did not run
float64[<=2] horizon     # row of the detected horizon at the left and at the right image edge; empty if none
Outline[] ego_mask       # contours of own ship and of their holes, filled by the even-odd rule; empty if none
# Optical flow of the distant background. For each point: x, y in the previous image, then x, y in this one.
float32[] background_flow
