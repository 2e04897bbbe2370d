/* An actor's queue, and when it wakes and rests. */
#include "mailbox/mailbox.h"

#include "support/check.h"

TestSuite(mailbox, .timeout = SUITE_TIMEOUT);

static struct mailbox mailbox;

Test(mailbox, only_a_push_to_a_resting_mailbox_wakes_it) {
    static struct message messages[3];
    cr_expect(mailbox_push(&mailbox, &messages[0]));
    cr_expect_not(mailbox_push(&mailbox, &messages[1]));
    struct message_queue taken = mailbox_take_all(&mailbox);
    cr_expect(taken.first == &messages[0] && taken.last == &messages[1]);
    cr_expect_null(mailbox_take_all(&mailbox).first);
    cr_expect_not(mailbox_push(&mailbox, &messages[2]), "it is empty, but awake");
    cr_expect_not(mailbox_rest(&mailbox), "a message would be left behind");
    cr_expect_eq(mailbox_take_all(&mailbox).first, &messages[2]);
    cr_expect(mailbox_rest(&mailbox));
    cr_expect(mailbox_push(&mailbox, &messages[0]));
}

Test(mailbox, what_is_put_back_comes_before_what_came_since) {
    static struct message messages[3];
    mailbox_push(&mailbox, &messages[0]);
    mailbox_put_back(&mailbox, mailbox_take_all(&mailbox));
    mailbox_push(&mailbox, &messages[1]);
    struct message_queue taken = mailbox_take_all(&mailbox);
    mailbox_push(&mailbox, &messages[2]);
    mailbox_put_back(&mailbox, taken);
    taken = mailbox_take_all(&mailbox);
    for (size_t i = 0; i < LENGTH(messages); i++)
        cr_expect_eq(message_queue_shift(&taken), &messages[i]);
    cr_expect_null(taken.first);
}

Test(mailbox, a_queue_put_in_front_of_another_keeps_both_orders) {
    static struct message messages[4];
    struct message_queue queue = {0};
    struct message_queue front = {0};
    message_queue_append(&front, &messages[2]);
    message_queue_prepend_all(&queue, &front);
    message_queue_append(&queue, &messages[3]);
    message_queue_append(&front, &messages[0]);
    message_queue_append(&front, &messages[1]);
    message_queue_prepend_all(&queue, &front);
    for (size_t i = 0; i < LENGTH(messages); i++)
        cr_expect_eq(message_queue_shift(&queue), &messages[i]);
    cr_expect(!message_queue_shift(&queue) && !message_queue_shift(&front));
}
