/* Copies of whole tensors between the host and a device, for the simulator and the tuner. */
#ifndef TILEC_PYTHON_DEVICE_COPIES_H
#define TILEC_PYTHON_DEVICE_COPIES_H

#include "src/python/conversions.h"

FUNCTION(upload);
FUNCTION(copy_to_host);

#endif
