/* {{ mark }} It needs C99 and libm alone. See README.md. */
{% if batched is defined %}
#if defined(__GNUC__) && !(__FINITE_MATH_ONLY__ || defined(__ASSOCIATIVE_MATH__) \
    || defined(__INTEL_COMPILER) || defined(__INTEL_LLVM_COMPILER) || defined(__PGI))
#if defined(__x86_64__) && !defined(__clang__) && !defined(__AVX2__) && !defined(DUHEM_PORTABLE)
#pragma GCC target("avx2,fma")
#endif
#ifdef __AVX__
#define LANES 4
#endif
#else
#define LANES 1
#endif
{% endif %}
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

{% if public is not defined %}
#define DUHEM_API static inline
{% endif %}
{% include "core/duhem.h" %}

{% set across = batched is not defined %}
{% if across %}
#define LANES 1
{% include "scalar.h" %}
{% else %}
{% include "lanes.h" %}
{% endif %}

{% include "tensors.h" %}
{% if materials | selectattr("program.assembly") | list %}

{% include "across.h" %}
{% endif %}

{% include "core/materials.c" %}

{% include "core/block.c" %}

{% include "core/small_strain.c" %}

{% include "core/interface.c" %}
