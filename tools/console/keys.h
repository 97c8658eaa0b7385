/* What each key does. A key is a character, or one of the PRESS_ values of screen.h. */
#pragma once

#include "tools/console/console.h"

void keys_press(struct console *console, int key);
/* Handles a key that was pasted. It can go into a text field, but is never run as a command. */
void keys_paste(struct console *console, int key);
