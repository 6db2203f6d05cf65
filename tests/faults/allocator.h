/* Makes offgrad's own requests for memory and threads fail, on the host and on a GPU. */
#ifndef FAULTS_ALLOCATOR_H
#define FAULTS_ALLOCATOR_H

#include <stdbool.h>

/* Grants `granted` requests, and then refuses one or, if `for_good`, all until allocator_relent. */
void allocator_refuse_after(int granted, bool for_good);

/* Returns how many requests it has refused, and grants all later ones. */
int allocator_relent(void);

/* Whether the refusal is still to come. */
bool allocator_is_counting(void);

/* The requests so far, and the blocks, streams, graphs and modules that have not been freed. */
long allocator_requests(void);
int allocator_unfreed(void);

#endif
