/* Repeats the launch of a cuTile kernel without reading its arguments in Python. */
#ifndef TILEC_PYTHON_CUTILE_TEMPLATES_H
#define TILEC_PYTHON_CUTILE_TEMPLATES_H

#include "src/python/conversions.h"

FUNCTION(template_key);
FUNCTION(make_template);
FUNCTION(launch_from_template);

#endif
