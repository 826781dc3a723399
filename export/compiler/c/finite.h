INLINE mask all_finite(const lanes *values, int size)
{
    lanes even = SPREAD(0.0), odd = values[size - 1];
    UNROLLED(i, size / 2) even += values[2 * i], odd += values[2 * i + 1];
    return is_finite(even + odd);
}
