/* What the pool knows of its members, and choosing among them. */
#ifndef SERVICES_DEVICE_POOL_MEMBERS_H
#define SERVICES_DEVICE_POOL_MEMBERS_H

#include "services/device_pool/lock.h"

/* News from a member only prompts this, since it may be old by the time it is read. */
void members_look(ust_device_pool *pool);
/* They may have room now. */
void members_reopen(ust_device_pool *pool, member_set members);
/* Empty if the word is no member's. Needs no lock. */
member_set members_owning(const ust_device_pool *pool, uint64_t device);
/* For a job that has a choice of members. */
member_set members_with_room(const ust_device_pool *pool);
uint32_t members_choose(ust_device_pool *pool, member_set among);
/* Why none of them serves. */
ust_status members_refusal(const ust_device_pool *pool, member_set among);

#endif
