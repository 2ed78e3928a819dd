import numpy as np
import pytest

from fastexpr_kernels.layout import as_block


@pytest.mark.parametrize("dtype", ["int32", "float64", "uint16"])
@pytest.mark.parametrize("shape", [(2, 3), (9, 131), (1100, 64)])
def test_a_block_is_a_copy_with_the_same_values_in_any_layout(dtype, shape):
    values = np.arange(np.prod(shape)).reshape(shape).astype(dtype, "F")
    for view in (values, values.T, values[::-1, ::-1], values[1:, ::2]):
        block = as_block(view)
        assert block.flags.c_contiguous
        assert block.dtype == np.float64
        assert not np.shares_memory(block, values)
        np.testing.assert_array_equal(block, view)
