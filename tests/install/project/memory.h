/* As much of cuda.h as these programs need. */
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
int cuMemAlloc_v2(void **address, size_t bytes);
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes);
int cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes);
#ifdef __cplusplus
}
#endif
