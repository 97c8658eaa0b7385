/*
 * What an operator can do from the console. Each action runs a `gpool` command in the background,
 * so the broker checks it like any other.
 */
#pragma once

#include "tools/console/console.h"

/* Runs the key's action on `subject`, or opens its dialog. Returns false if the key has none. */
bool action_begin(struct console *console, int key, struct subject subject);
/* Draws a DIALOG_VALUE or a DIALOG_CONFIRM on two lines. */
void action_draw_question(struct dialog *dialog, struct pen above, struct pen below);
/* Goes on with the action once Enter has been pressed in a DIALOG_VALUE. */
void action_accept_value(struct console *console);
/* Handles the key that answers a DIALOG_CONFIRM. */
void action_answer(struct console *console, int key);
/* Reads the output of a running action, and shows the outcome once its command has ended. */
void action_read(struct console *console, struct running_action *running);
