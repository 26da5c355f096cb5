"""What every filter's certificate rests on, in its words."""

ARITHMETIC = (
    "The proof ran in IEEE 754 binary64 with FMA, rounding to nearest and gradual underflow, "
    "which were self-tested."
)
COLLATZ = (
    "The spectral radius of P >= 0 is at most max (P v)_i / v_i for any v > 0 "
    "(Collatz, 1942; Wielandt, 1950)."
)
ERROR_FREE = "TwoSum and TwoProduct are error-free (Knuth, 1969; Ogita, Rump and Oishi, 2005)."
REPEATS = (
    "Some entries are stored more than once. The truth is of their sums, rounded once, and the "
    "allowance covers a kernel that rounds and adds each stored term."
)
