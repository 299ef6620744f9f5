# The detections in one image. No message is published for an image that the detector could not process.
std_msgs/Header header  # copied from the image
Detection[] detections  # empty if the detector found no object
