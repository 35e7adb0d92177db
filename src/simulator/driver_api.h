/* The simulator's side of the CUDA Driver API. There is one device with one context, and every call finishes before
 * it returns, so streams and events have nothing to order. */
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include "simulated_device.h"

#define EXPORT __attribute__((visibility("default"))) Result

/* Takes the device for this thread alone, if a context is current. On success, `driver_leave` must follow. */
Result driver_enter(Device **device);
Result driver_leave(Result result);

/* Starts an entry point that uses `device`, and that returns through `driver_leave`. */
#define ENTER(device)                                                                                                  \
    Device *device;                                                                                                    \
    do {                                                                                                               \
        Result refused = driver_enter(&device);                                                                        \
        if (refused)                                                                                                   \
            return refused;                                                                                            \
    } while (0)

#endif
