"""Settings that programs read or write. They choose among spconv's kernels, so do nothing here."""

SPCONV_USE_DIRECT_TABLE = True
SPCONV_ALLOW_TF32 = False
ALL_WEIGHT_IS_KRSC = True
