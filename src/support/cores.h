#ifndef TILEC_SRC_SUPPORT_CORES_H
#define TILEC_SRC_SUPPORT_CORES_H

/* Those on which this process may run. */
int usable_cores(void);

#endif
