/* `ferry check`. */
#ifndef FERRY_CLI_CHECK_CHECK_H
#define FERRY_CLI_CHECK_CHECK_H

int check_main(int argc, char **argv);

#endif
