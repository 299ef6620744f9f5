# One detected wake.
float64 score       # detection confidence, 0 to 1
Outline[] polygons  # contours of the wake's instance mask
int32 ship -1       # index of the associated hull in Wakes.hulls or VisionResult.detections; -1 if there is none
WakeCues cues       # wake features in the image, in pixels
