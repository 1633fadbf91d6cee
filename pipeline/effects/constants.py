"""The numbers that the CPU and the shaders share."""

import numpy as np

# Masks
GUIDE_RADIUS = 2  # of the guided filter's window, in pixels of the field
GUIDE_EPSILON = 50.0  # in squared levels: variation below this is noise, not an edge
MASK_SCALE = 255.001  # half of it, the threshold's level, must round up to 128 whatever its last bit
MASK_SECONDS = 0.6  # how long a mask is averaged over where nothing moves
MOTION_RADIUS = 2  # in coarse pixels
MOTION_LEVELS = (1.0, 3.0)  # across this change in mean colour, the new mask takes over from the old
MASK_JUMP = (0.35, 0.7)  # and likewise across this change in probability
# Where a pixel's own colour stays, a change of its probability is resisted by this many times as much in its
# logit. So a model that wavers keeps its last answer, and one that is sure is followed at once.
MASK_INERTIA = 3.0
INERTIA_LEVELS = (8, 16)  # across this change in the pixel's colour, the resistance ends
MOST_GUARD_BOXES = 32
EDGE_TAPER = 32  # levels from either end of the mask, within which the source's detail counts less and less
# Across these levels of the mask, a pixel's colour turns from the inner one to its own.
OWN_COLOUR_LEVELS = 176, 250
INNER_TAPS = np.array([1, 2, 3, 4, 3, 2, 1]) / 16  # of the window in which the inner colour is found
INNER_POWER = 16  # a pixel counts in that window by its mask to this power
INNER_LEAST_WEIGHT = 1e-7

# Effects
# Of the mask: nothing that counts as background ever shows through. `feather` moves the second for people.
OPAQUE_LEVELS = (127, 178)
BLUR_DEVIATION = 2.0  # in coarse pixels, at a strength of 1
BLUR_CLEAR_LEVEL = 96  # a mask level from which a pixel is kept out of the blur
BLUR_LEAST_WEIGHT = 1e-4  # so that deep inside a person, where it never shows, the blur is still defined
TINT_OPACITY = 0.55
COVER_CELLS = 4  # along each side of the square around a cover that is pixelated or blurred
CELL_SAMPLES = 16  # pixels along each side of a cell, whose mean is its colour
COVER_DEVIATION = 0.5  # of the blur, in cells
TILE = 16  # pixels a side: a GPU looks for shapes only in the tiles that they touch
FIRST_SHAPE_ROW = 1 + 256 // 4  # in the table that stages/shapes.wgsl reads
