<?xml version="1.0" encoding="utf-8"?>
<LinearLayout xmlns:android="http://schemas.android.com/apk/res/android"
    android:layout_width="match_parent"
    android:layout_height="match_parent"
    android:fitsSystemWindows="true"
    android:orientation="vertical">

    <LinearLayout style="@style/Row">
        <Button android:id="@+id/run" style="@style/Share" />
        <Button android:id="@+id/share" style="@style/Share" android:text="@string/share" />
    </LinearLayout>

    <TextView android:id="@+id/status" style="@style/Line" android:hint="@string/report_hint" />

    <ScrollView style="@style/Rest">
        <TextView android:id="@+id/page" style="@style/Line" android:fontFamily="monospace" android:textSize="11sp" />
    </ScrollView>
</LinearLayout>
