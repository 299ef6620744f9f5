# The latest camera detection that was associated with a track.
string camera                  # camera name; empty if the track has no such detection
builtin_interfaces/Time stamp  # stamp of the image
int32 detection                # index into the detections of that image
float64[4] box                 # bounding box in pixels of the source image: left, top, width, height
uint32 track_id                # image track ID of the detection; 0 if it has none
