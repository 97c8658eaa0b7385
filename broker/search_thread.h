/* Runs the core's errands, one at a time, on a thread that yields to everything else. */
#pragma once

#include "broker/service/broker.h"

struct search_thread *search_thread_open(void);
/* Cuts a search short. */
void search_thread_close(struct broker *broker);
/* Readable when a search has ended. */
int search_thread_fd(const struct search_thread *search_thread);
/* Hands the core a search that has ended. */
void search_thread_collect(struct broker *broker);
/* Starts the next, if none runs. Without a searcher it runs at once. */
void search_thread_feed(struct broker *broker);
