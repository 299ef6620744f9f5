# The visibility classification of one image.
std_msgs/Header header  # copied from the image

string condition  # clear, hazy, glare, dark, blinded (black, white or covered) or frozen (the image does not change)
float32 haze      # haze density, from 0 (clear) to 1 (opaque)
bool dehazed      # the image was dehazed before inference
