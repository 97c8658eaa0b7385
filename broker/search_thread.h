/*
 * Runs the core's searches for better batch plans, one at a time, on a thread of the lowest
 * priority.
 */
#pragma once

#include "broker/service/broker.h"

struct search_thread *search_thread_open(void);
/* Cancels a search that is under way, and waits for it to stop. */
void search_thread_close(struct broker *broker);
/* Returns a descriptor that becomes readable when a search has ended. */
int search_thread_fd(const struct search_thread *search_thread);
/* Gives the core the result of a search, if one has ended. */
void search_thread_collect(struct broker *broker);
/* Starts the next search if none is running. A broker without a search thread runs it at once. */
void search_thread_feed(struct broker *broker);
