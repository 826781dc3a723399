{% set batched, public = true, true %}
{% include "core/core.c" %}
