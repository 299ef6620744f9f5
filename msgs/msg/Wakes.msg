# The wakes in one image.
std_msgs/Header header  # copied from the image
Wake[] wakes            # empty if wake segmentation found none
Detection[] hulls       # the detections that Wake.ship indexes
