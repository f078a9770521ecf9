# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
vext_publish_headers(linux linux/ummunotify.h)

vext_man_page(ummunotify.4)
