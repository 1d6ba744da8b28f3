from numpy.typing import ArrayLike

from dialstat._core.arrays import Codes, Floats
from dialstat.kernels.hmm.inference._chain import Chain

def sample_backward(
    chain: Chain, log_alpha: Floats, lengths: ArrayLike | None, uniforms: Floats
) -> Codes: ...
