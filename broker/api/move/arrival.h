/*
 * Takes in a site that moves here, a page at a time. The pages are checked as they come, and staged
 * where nothing else reads them. One commit then makes the site this broker's, and from there the
 * broker finishes the move by itself, also after a crash.
 *
 * Every request is safe to repeat. A move that was abandoned can never be committed, which is what
 * lets the site's old broker open it again.
 */
#pragma once

#include "broker/api/move/admission.h"

/* Returns a Message in the broker's arena: how far the site has come, or a refusal. */
Message *arrival_answer(struct broker *broker, struct arrival_sender sender,
                        const ArrivalRequest *request);
