# The horizon line in a camera's image, predicted from own ship's attitude.
std_msgs/Header header  # stamp: on the clock of that camera
float64[2] rows         # row at the left and at the right image edge, as a fraction of the image height
