"""The filter's own limits on input, beside those of `verify.limits`."""

CHANNELS = 4096
# Up to so many, a user's function gets scalar coefficients as multiples of the identity.
FEW_CHANNELS = 64
DEGREE = 2048
# The highest degree of the series that a kernel runs for a function, and of the one for its truth.
FUNCTION_DEGREE = 8192
TRUTH_DEGREE = 3 * FUNCTION_DEGREE
# The numbers in all the coefficients of one polynomial: degree 255 at 64 channels.
COEFFICIENTS = 1 << 20
# Operations on 64-bit words that forming the exact product of the stages may take.
STAGE_PRODUCTS = 1 << 30
STAGES = 256
THETAS = 64
# The bits in the common denominator of one coefficient.
DENOMINATOR_BITS = 1 << 17
