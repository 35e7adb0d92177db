/* The copies that a producer takes over, in the groups that fill one slot each. */
#ifndef TILEC_PASSES_ROLES_GROUPS_H
#define TILEC_PASSES_ROLES_GROUPS_H

#include "passes/roles/pipeline.h"

typedef struct Group {
    Ops copies;
    Op *user;        /* the first */
    Op *latest_user; /* of the last copy that is not small */
    bool small;
    int multicast; /* an axis of the cluster along which one of them is shared, or -1 */
} Group;

typedef VEC(Group) Groups;

/* Also moves each of those copies down to its first user, so that they are sent in the order in which they are
 * needed. */
Groups find_groups(PassContext *cx, Op *launch);

/* Gives each group a channel, ahead of `role`, and brackets its copies with acquire and commit. */
void route_through_channels(PassContext *cx, Op *role, Groups groups);

#endif
