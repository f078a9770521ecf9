/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A libucp on the real libucs, which claims a version that has the other layout. */
void ucp_get_version(unsigned *major, unsigned *minor, unsigned *patch)
{
	*major = 1;
	*minor = VEXT_UCX_TAKES_ALIGNMENT ? 13 : 20;
	*patch = 0;
}
