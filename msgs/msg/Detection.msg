# One detected ship or buoy. Coordinates are pixels of the source image: x right, y down, origin at the top-left corner.
string label        # object class: ship or buoy
float64 score       # detection confidence, 0 to 1
float64[4] box      # bounding box: left, top, width, height
Outline[] polygons  # contours of the hull's instance mask; empty if the hull was not segmented
uint32 track_id     # image tracker ID, counted from 1 for each camera; 0 until the track is confirmed
