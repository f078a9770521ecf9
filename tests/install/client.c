/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Prints the file that provides each extension named, and fails if one is missing. */
#include <stdio.h>
#include <string.h>

#include <infiniband/verbs_ext.h>

int main(int argc, char **argv)
{
	struct ibv_ext_info **list = ibv_get_ext_list(NULL, NULL);
	int missing = 0;

	if (!list)
		return 1;
	for (int i = 1; i < argc; i++) {
		if (!ibv_get_ext_op(NULL, argv[i])) {
			fprintf(stderr, "%s\n", ibv_ext_last_error());
			missing = 1;
		}
		for (struct ibv_ext_info **info = list; *info; info++)
			if (strcmp((*info)->name, argv[i]) == 0)
				puts((*info)->path);
	}
	ibv_free_ext_list(list);
	/* pkg-config must have linked libibverbs too. */
	return missing || !ibv_wc_status_str(IBV_WC_SUCCESS);
}
