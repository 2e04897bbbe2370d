/* The actors that other nodes can reach, and the commands that change them. */
#ifndef CLUSTER_EXPORTS_H
#define CLUSTER_EXPORTS_H

#include "cluster/node.h"

/* One with a struct export_command. */
void exports_obey(struct node_state *node, const ust_message *command);
/* Any message of the inbox `answers`. */
void exports_on_notice(struct node_state *node, const ust_message *notice);
/* Brings offers and queue groups into line with the node's state, and answers the commands whose
 * wait is over. Due at `exports.review_at`, after each read while `exports.are_changing`, and when
 * the connection or the drain changes. */
void exports_review(struct node_state *node);
bool exports_have_left_groups(const struct node_state *node);
/* For when the connection ends. */
void exports_drop_groups(struct node_state *node);
/* Answers all that is owed with UST_E_SHUTDOWN. */
void exports_cut_short(struct node_state *node);
void exports_close(struct node_state *node);

#endif
