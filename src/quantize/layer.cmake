# Only this file touches every weight.
optimize_files(rounding.cc)
