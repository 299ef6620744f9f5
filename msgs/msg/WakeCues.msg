# Geometric features of a wake. Lengths are image pixels in a Wake, and meters on the sea surface in a Track.
# An unknown value is NaN.
float64 length              # extent along the wake's principal axis
float64 area                # area of the wake, in the length unit squared
float64 centroid_offset     # distance between the centroids of the wake and the hull
float64 axis_deviation_rad  # angle from the wake's axis to the hull's axis, counterclockwise viewed from above
